"""Which of a dataset's cameras to read."""

from worldsim.data.episodes import Cameras, Dataset


def chosen_cameras(dataset: Dataset, cameras: Cameras | None) -> Cameras:
    """The cameras that `Dataset.episode` was asked for. An empty mapping asks for none."""
    known = dataset.info.cameras
    if cameras is None:
        return known
    if unknown := [name for name in cameras if name not in known]:
        raise ValueError(
            f"{dataset.path} has no camera {unknown[0]!r}. Choose from {', '.join(known)}."
        )
    return cameras
