"""Speed and memory, side by side with what a user could assemble from stock parts. See docs/performance.md."""
