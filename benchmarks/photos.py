"""8-bit photos and masks, as data loaders have them: thumbnails, model inputs and rotations."""

from benchmarks.case import Table, photo
from benchmarks.resizing import resize
from benchmarks.sampling import affine_warp

PHOTOS: Table = {
    "thumbnail, RGB, Lanczos": lambda: resize(photo(3, 3000, 4000), [300, 400], "lanczos", True),
    "thumbnail, RGB, bicubic": lambda: resize(photo(3, 1080, 1920), [180, 320], "bicubic", True),
    "antialiased, RGB": lambda: resize(photo(3, 375, 500), [224, 224], "bilinear", True),
    "antialiased, RGBA": lambda: resize(photo(4, 900, 1200), [384, 512], "bilinear", True),
    "antialiased, RGBA, bicubic": lambda: resize(photo(4, 768, 1024), [518, 690], "bicubic", True),
    "antialiased, grey": lambda: resize(photo(1, 1500, 1100), [600, 440], "bicubic", True),
    "halving, RGB": lambda: resize(photo(3, 1080, 1920), [540, 960], "bilinear"),
    "halving, RGBA": lambda: resize(photo(4, 1000, 1400), [500, 700], "bilinear"),
    "halving, grey": lambda: resize(photo(1, 2048, 2048), [1024, 1024], "bilinear"),
    "shrinking, RGB": lambda: resize(photo(3, 720, 1280), [384, 683], "bilinear"),
    "shrinking, grey": lambda: resize(photo(1, 1200, 1600), [448, 597], "bilinear"),
    "growing, RGB": lambda: resize(photo(3, 480, 640), [800, 1067], "bilinear"),
    "growing, RGB, bicubic": lambda: resize(photo(3, 300, 451), [900, 1353], "bicubic"),
    "growing, grey": lambda: resize(photo(1, 512, 512), [1333, 1333], "bilinear"),
    "nearest, RGB": lambda: resize(photo(3, 480, 640), [1000, 1333], "nearest"),
    "nearest, mask": lambda: resize(photo(1, 1024, 2048), [513, 1025], "nearest"),
    "rotation, RGB": lambda: affine_warp(photo(3, 1080, 1920)),
    "rotation, RGBA": lambda: affine_warp(photo(4, 700, 900)),
    "rotation, grey": lambda: affine_warp(photo(1, 1200, 1000)),
    "nearest rotation, RGB": lambda: affine_warp(photo(3, 800, 600), "nearest"),
    "nearest rotation, mask": lambda: affine_warp(photo(1, 1024, 1024), "nearest"),
}
