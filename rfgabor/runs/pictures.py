def draw_pictures(scorer, rows, outputs, folder):
    return {}
