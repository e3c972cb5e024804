# Float32, per-parameter optimizer, the ordinary loop: what the fast path is tested against.
fast: false
