"""Makes every Python process that finds it on its path list what it compiles in ./compiled.txt."""

from pathlib import Path

from numba.core import event

LIST = Path("compiled.txt").absolute()


class Witness(event.Listener):
    def on_start(self, started):
        with LIST.open("a") as names:
            print(started.data["dispatcher"].py_func.__qualname__, file=names)

    def on_end(self, ended):
        pass


event.register("numba:compile", Witness())
LIST.touch()
