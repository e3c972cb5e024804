fast: true
