name: rotaflip
