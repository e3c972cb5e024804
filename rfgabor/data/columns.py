"""Which column of a user's table plays which role."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rfgabor.data.tables import Table, name_key, read_table
from rfgabor.errors import InputError

log = logging.getLogger(__name__)

_FILE = "(file)?(path|name)?s?"
_ID = "(id|uid|no|nr|num|number|code|key|name)"
_SLIDE = f"(slide|wsi){_ID}?"
# The usual headers, as patterns over `name_key`. Where a table has several, the earlier wins.
USUAL = {
    "image": ["image", f"(image|img){_FILE}", "file(path|name)?s?", "paths?|fname", "(image|img)(id|index)", "id"],
    "label": [
        "label",
        "labels",
        "class(es|name|label)?|labelname",
        "target",
        "diagnosis|dx",
        "finding(label)?s?",
        "category",
    ],
    "mask": ["mask", f"mask{_FILE}", f"(seg|segmentation|gt){_FILE}"],
    "roi": ["roi", f"roi{_FILE}"],
    "patient": [
        "patient",
        f"patient{_ID}",
        f"(subject|participant|person|donor){_ID}?",
        f"(pat|pt|subj){_ID}|pid|mrn|patients",
        f".*(patient|subject|participant).*{_ID}|{_ID}(patient|subject)",
        f"case{_ID}?",
        _SLIDE,  # with no patients named, a slide's tiles at least stay together
    ],
    "split": ["split", "(data|dataset)?splits?(name)?", "subset|partition|set"],
    "bag": ["bag", f"bag{_ID}"],
}

Columns = Mapping[str, str | Sequence[str]]


def read_columns(path: Path, columns: Columns, sheet: str | None) -> tuple[Table, dict[str, list[int]]]:
    """The table, and the columns of each role that it has. `columns` names other headers; "" switches a role off."""
    given = {role: [names] if isinstance(names, str) else list(names) for role, names in columns.items()}
    for role, names in given.items():
        if role not in USUAL:
            raise InputError(f"data.columns.{role} is not a role. The roles are {', '.join(USUAL)}.")
        if len(names) > 1 and role != "label":
            raise InputError(f"data.columns.{role} takes one column, but is {names}.")
    expected = [re.escape(name_key(name)) for names in given.values() for name in names if name]
    table = read_table(path, expected + [pattern for patterns in USUAL.values() for pattern in patterns], sheet)

    roles = {role: [table.column(name) for name in names] for role, names in given.items() if names and all(names)}
    taken = {index for indices in roles.values() for index in indices}
    for role in (role for role in USUAL if role not in given):
        # A column that the user gave a role takes no second one, except that a patient may be a bag.
        index = table.find(USUAL[role])
        if index is not None and (index not in taken or role == "patient"):
            roles[role] = [index]

    if "image" not in roles or not roles.keys() & {"label", "mask"}:
        role = "label" if "image" in roles else "image"
        raise InputError(
            f"{path} has no {'label or mask' if role == 'label' else role} column. Its columns are "
            f"{table.describe_header()}. Name the right one with data.columns.{role}=HEADER."
        )
    if "label" in given and "label" in roles and "mask" not in given:
        roles.pop("mask", None)
    for unused in ("label", "bag") if "mask" in roles else ("roi",):
        roles.pop(unused, None)
    used = (f"{role} from {', '.join(repr(table.header[i]) for i in indices)}" for role, indices in roles.items())
    log.info("%s: %s", path.name, "; ".join(used))
    if not roles.keys() & {"bag", "mask"} and (slide := table.find([_SLIDE])) is not None:
        log.info(
            'Each row is a sample. To make each slide one, add task=mil "data.columns.bag=%s".', table.header[slide]
        )
    return table, roles
