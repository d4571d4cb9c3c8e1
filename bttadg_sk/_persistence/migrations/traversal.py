"""Finding the steps in the tree of a saved pipeline or decoder."""

from bttadg_sk._persistence.archive import Tree


def get_control(tree: Tree) -> Tree:
    """Return a decoder's asynchronous control, which is empty if the model has none."""
    return (tree["decoder"] or {}).get("control") or {}


def list_pipelines(tree: Tree) -> list[list[Tree]]:
    """Return the steps of the main pipeline, and those of any detector."""
    return [tree["steps"], get_control(tree).get("detector", [])]


def list_states(tree: Tree, class_name: str) -> list[Tree]:
    """Return the state of every step of one class."""
    steps = [step for pipeline in list_pipelines(tree) for step in pipeline]
    return [step["state"] for step in steps if step["class"] == class_name]
