"""Which of the folders that lie together are the sides of a split."""

from collections import defaultdict

from ..errors import UserError
from .files import some_of
from .names import Role, can_only_be_a_side, run_together_sides, side_name
from .tree import Folder

HOW_TO_CHOOSE = (
    "If they are classes, rename them, or give a CSV table with the columns path and label. "
    "If not, give the folder of class folders as IMAGES, or name the sides with --train and --test."
)


def sides_in(parent: Folder) -> dict[Role, list[Folder]]:
    """The subfolders of each side; nothing unless two sides belong together.

    They do if their names differ only in the side, as `seg_train` and `seg_test`, or if they
    hold the same classes, or if a plain `train` holds classes. `train_station` and `test_tube`
    are classes, and if they share subfolders, the user must choose.
    """
    paired = run_together_sides(parent.children)
    named = {
        child: side
        for name, child in parent.children.items()
        if (side := side_name(name) or paired.get(name))
    }
    roles_by_rest: dict[frozenset[str], set[Role]] = defaultdict(set)
    for side in named.values():
        roles_by_rest[side.rest - {"val"}].add(side.role)
    roles = {side.role for side in named.values()}
    only_sides = len(named) == len(parent.children)
    is_split = any(
        len(found) > 1 and ("train" in found or only_sides) for found in roles_by_rest.values()
    )
    if not is_split and "train" in roles and len(roles) > 1:
        trains = [child for child, side in named.items() if side.role == "train"]
        classes = set().union(*(train.class_names() for train in trains))
        sharing = [c for c in parent.children.values() if len(c.class_names() & classes) > 1]
        is_split = len(sharing) > 1 and all(child in named for child in sharing)
        if is_split and all(
            named[c].rest and c.name.lower().startswith(named[c].role) for c in sharing
        ):
            raise doubt(sharing, "may be classes, or the sides of a split")
        is_split |= only_sides and frozenset() in roles_by_rest
        is_split |= len(classes) > 1 and any(not named[train].rest for train in trains)
    if not is_split:
        return {}

    sides: dict[Role, list[Folder]] = {}
    for role in roles:
        rivals = {child: side.rest for child, side in named.items() if side.role == role}
        # Of `train` and `train_augmented` the plainer is meant; `train1` and `train2` both are.
        plainest = min(map(len, rivals.values()))
        chosen = [child for child, rest in rivals.items() if len(rest) == plainest]
        sides[role] = sorted(chosen, key=lambda child: child.path)
    return sides


def lone_sides_in(parent: Folder) -> dict[Role, list[Folder]]:
    """Sides that lie among class folders, such as `test` beside `cat` and `dog`."""
    sides: dict[Role, list[Folder]] = defaultdict(list)
    for name, child in sorted(parent.children.items()):
        if side := side_name(name):
            repeats_classes = any(c != name and c in parent.children for c in child.class_names())
            if can_only_be_a_side(name) or repeats_classes:
                sides[side.role].append(child)
    numbered = [child for children in sides.values() for child in children]
    # `test1`, `test2` and `test3` alone are a user's names for classes.
    return {} if len(sides) == 1 and len(numbered) == len(parent.children) else dict(sides)


def has_classes(side: Folder, classes: set[str]) -> bool:
    """False for a flat test folder, and for `test/unknown`, which only pleases a data loader."""
    found = set(side.unwrapped(classes).children) if side.is_nested else set()
    return len(found) > 1 or bool(found & classes - {"unknown"})


def doubt(folders: list[Folder], reason: str) -> UserError:
    return UserError(f"{listed(folders)} {reason}. {HOW_TO_CHOOSE}")


def listed(folders: list[Folder], root: str = "") -> str:
    return some_of(folder.path.removeprefix(root) for folder in folders)
