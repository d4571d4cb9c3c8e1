"""Opening a saved pipeline or decoder."""

from os import PathLike
from typing import Any

from torch import nn

from bttadg_sk._persistence.archive import Tree
from bttadg_sk._persistence.model_file import import_steps, read_model
from bttadg_sk.pipeline import AdaptivePipeline


def load(path: str | PathLike[str], module: nn.Module | None = None) -> Any:
    """Read a pipeline or a decoder that ``save`` wrote, with its online state.

    No code in the file is run. Contents beyond 1 GiB are refused.

    Parameters
    ----------
    path : path-like
    module : torch.nn.Module, optional
        If the network was your own module, an instance of it to take the saved weights.

    Returns
    -------
    AdaptivePipeline or Decoder
    """

    def build_model(tree: Tree) -> object:
        pipeline = AdaptivePipeline(import_steps(tree["steps"], module))
        if tree["decoder"] is None:
            return pipeline
        # Imported here, so that users of arrays do not wait for the import of MNE.
        from bttadg_sk.decoder.decoder import Decoder

        return Decoder._import_state(pipeline, tree["decoder"], module)

    return read_model(path, build_model)
