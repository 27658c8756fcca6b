"""Where the parts of a model lie, in Vosk's two layouts and in Kaldi's folders."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wfstasr.acoustic.families import ModelRequest
from wfstasr.features.settings import Options
from wfstasr.formats.kaldi_model import has_network, read_options

HCLG, HCL, G = "HCLG.fst", "HCLr.fst", "Gr.fst"


@dataclass(frozen=True)
class Layout:
    """A model's folder, and its final.mdl."""

    folder: Path
    model: Path

    @classmethod
    def of(cls, request: ModelRequest) -> "Layout | None":
        """The layout of what a user named, or None if that is no model of this family."""
        folder = request.folder_with("final.mdl")
        if folder:
            return cls(folder, folder / "final.mdl") if has_network(folder / "final.mdl") else None
        path = request.path
        if (path / "am/final.mdl").exists() or (path / "conf/model.conf").exists():
            return cls(path, path / "am/final.mdl")
        return None

    def first(self, *names: str) -> Path | None:
        """The first of some files that the folder has."""
        return next((self.folder / name for name in names if (self.folder / name).exists()), None)

    @property
    def tree(self) -> Path | None:
        path = self.model.with_name("tree")
        return path if path.exists() else None

    @property
    def is_vosk(self) -> bool:
        """Vosk's older layout has its graph beside final.mdl."""
        return self.model.parent != self.folder or bool(self.first(HCLG, HCL))

    @cached_property
    def graph(self) -> Path | None:
        """Its HCLr.fst or else its HCLG.fst, unless a recipe has made several to choose among."""
        for place in (".", "graph", "*graph*"):
            for name in (HCL, HCLG):
                if len(found := list(self.folder.glob(f"{place}/{name}"))) == 1:
                    return found[0]
        return None

    def beside_graph(self, *names: str) -> Path | None:
        paths = (self.graph.parent / name for name in names) if self.graph else ()
        return next((path for path in paths if path.exists()), None)

    @cached_property
    def options(self) -> Options:
        """What its model.conf or online.conf says. The paths in those are never followed."""
        path = self.first("conf/model.conf", "conf/online.conf")
        return read_options(path) if path else {}
