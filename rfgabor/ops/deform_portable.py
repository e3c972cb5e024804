"""Bilinear sampling as a sparse product, in stock PyTorch.

With channels last, a sample is a weighted sum of four rows of a table, which `embedding_bag` vectorizes over channels.
Its transpose is another such sum after a sort, so the gradients need no atomics and are deterministic on any device.
"""

import itertools
import warnings

import torch
import torch.nn.functional as F
from torch import Tensor

from rfgabor.ops.deform_geometry import INT32_LIMIT, Axis

CORNERS = list(itertools.product((0, 1), (0, 1)))
SPARSE_DEVICES = ("cpu",)  # where a sparse pattern may repeat columns, in any order


class PortableSampler:
    """Samples tables at the points given by `offset` (B, G·K·2, h, w) and weighted by `mask` (B, G·K, h, w).

    A table is (B, H, W, G, D), and its samples are (B·h·w, K, G, D). With `mix` (V, K), a table holds one map for each
    tap, (B, H, W, K, D), and the taps' samples are combined into (B·h·w, D, V).
    """

    def __init__(self, offset: Tensor, mask: Tensor | None, mix: Tensor | None, y: Axis, x: Axis) -> None:
        self.dtype = torch.promote_types(offset.dtype, torch.float32)
        self.mix = None if mix is None else mix.to(self.dtype)
        self.taps, images = y.kernel * x.kernel, len(offset)
        groups = offset.shape[1] // (2 * self.taps)
        maps = groups if mix is None else self.taps
        self.shape = (images, groups, y.kernel, x.kernel, y.outputs, x.outputs)
        # Points are listed in the order that makes the next matrix product a single call.
        self.order = (0, 4, 5, 2, 3, 1) if mix is None else (2, 3, 0, 4, 5, 1)
        largest = images * max(y.size * x.size * maps, 4 * offset[0].numel())
        self.integer = torch.int32 if largest < INT32_LIMIT else torch.int64

        def count(dim: int) -> Tensor:
            shape = [-1 if d == dim else 1 for d in self.order]
            return torch.arange(self.shape[dim], device=offset.device, dtype=self.integer).view(shape)

        def per_image(values: Tensor) -> Tensor:  # dense, because broadcasting along a short axis is not vectorized
            return values.expand([1 if d == 0 else self.shape[d] for d in self.order]).contiguous()

        self.mask = None if mask is None else self._points(mask)
        start_y = count(4) * y.stride + count(2) * y.dilation - y.padding
        start_x = count(5) * x.stride + count(3) * x.dilation - x.padding
        rows, self.wy, self.inside_y = self._neighbours(self._points(offset[:, 0::2]), per_image(start_y), y)
        columns, self.wx, self.inside_x = self._neighbours(self._points(offset[:, 1::2]), per_image(start_x), x)
        first = per_image(count(1) if mix is None else count(2) * x.kernel + count(3))
        first = first + count(0) * (y.size * x.size * maps)
        rows = [torch.add(first, row, alpha=x.size * maps) for row in rows]
        wy = self.wy if self.mask is None else [w * self.mask for w in self.wy]
        index, weights = first.new_empty(*first.shape, 4), wy[0].new_empty(*first.shape, 4)
        for corner, (i, j) in enumerate(CORNERS):
            torch.add(rows[i], columns[j], alpha=maps, out=index[..., corner])
            torch.mul(wy[i], self.wx[j], out=weights[..., corner])
        self.index, self.weights = index.view(-1), weights.view(-1)
        self.bags = torch.arange(0, index.numel() + 1, 4, device=offset.device, dtype=self.integer)

    def _points(self, planes: Tensor) -> Tensor:
        return planes.reshape(self.shape).permute(self.order).contiguous().to(self.dtype)

    def _planes(self, points: Tensor) -> Tensor:
        return points.permute([self.order.index(dim) for dim in range(6)])

    def _neighbours(self, shift: Tensor, start: Tensor, axis: Axis) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """Along one axis: the two pixels around each point, their weights, and whether they are in the image."""
        reach = axis.size + axis.outputs * axis.stride + axis.kernel * axis.dilation + axis.padding
        shift = shift.clamp(-reach, reach)  # still outside the image, but finite
        whole = shift.floor()
        fraction = shift.sub_(whole)  # a NaN offset stays in the weights, and never reaches an index
        low = whole.nan_to_num_(0).to(self.integer).add_(start)
        pixels, inside = [], []
        for pixel in (low, low + 1):
            pixels.append(pixel.clamp(0, axis.size - 1))
            inside.append(pixel.eq_(pixels[-1]).to(self.dtype))
        return pixels, [(1 - fraction).mul_(inside[0]), fraction.mul_(inside[1])], inside

    def sample(self, table: Tensor) -> Tensor:
        depth = table.shape[-1]
        samples = _weighted_sums(table.view(-1, depth).to(self.dtype), self.index, self.bags, self.weights)
        if self.mix is None:
            return samples.view(-1, self.taps, *table.shape[-2:]).to(table.dtype)
        return (self.mix @ samples.view(self.taps, -1)).T.view(-1, depth, len(self.mix)).to(table.dtype)

    def backward(self, table: Tensor, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """The gradients of the table, the offsets and the mask, from the gradient of `sample(table)`."""
        rows, grad = table.view(-1, table.shape[-1]).to(self.dtype), grad.to(self.dtype)
        if self.mix is not None:
            grad = self.mix.T @ grad.reshape(-1, len(self.mix)).T
        grad = grad.reshape(-1, rows.shape[1])

        targets, order = (self.index.short() if len(rows) < 2**15 else self.index).sort(stable=True)  # a radix sort
        bags = torch._convert_indices_from_coo_to_csr(targets, len(rows), out_int32=self.integer == torch.int32)
        order = order.to(self.integer)
        grad_rows = _weighted_sums(grad, order >> 2, bags, self.weights.index_select(0, order))

        a, b, c, d = self._corner_products(rows, grad).view(*self.wy[0].shape, 4).unbind(-1)
        (top, bottom), (left, right) = self.wy, self.wx
        upper, lower = (a * left).addcmul_(b, right), (c * left).addcmul_(d, right)
        before, after = (a * top).addcmul_(c, bottom), (b * top).addcmul_(d, bottom)
        dy = (lower * self.inside_y[1]).addcmul_(upper, self.inside_y[0], value=-1)
        dx = (after * self.inside_x[1]).addcmul_(before, self.inside_x[0], value=-1)
        grad_mask = None
        if self.mask is not None:
            dy, dx, grad_mask = dy * self.mask, dx * self.mask, self._planes(upper * top + lower * bottom).flatten(1, 3)
        grad_offset = torch.stack([self._planes(dy), self._planes(dx)], 4).flatten(1, 4)
        return grad_rows.view(table.shape).to(table.dtype), grad_offset, grad_mask

    def _corner_products(self, rows: Tensor, grad: Tensor) -> Tensor:
        """The dot product of each point's gradient with each of its four rows."""
        if rows.device.type not in SPARSE_DEVICES:
            return torch.stack([(rows[corner] * grad).sum(1) for corner in self.index.view(-1, 4).T], 1)
        if rows.shape[1] < 8:  # shorter rows miss the vector path, and take eight times as long
            rows, grad = (F.pad(tensor, (0, 8 - tensor.shape[1])) for tensor in (rows, grad))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            values, size = torch.zeros_like(self.weights), (len(grad), len(rows))
            pattern = torch.sparse_csr_tensor(self.bags, self.index, values, size, check_invariants=False)
        return torch.sparse.sampled_addmm(pattern, grad, rows.T, beta=0, out=pattern).values()


def _weighted_sums(rows: Tensor, index: Tensor, bags: Tensor, weights: Tensor) -> Tensor:
    # Detached, the rows take embedding_bag's forward-only kernel.
    return F.embedding_bag(index, rows.detach(), bags, mode="sum", per_sample_weights=weights, include_last_offset=True)
