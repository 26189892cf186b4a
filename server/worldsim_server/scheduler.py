"""Decides what the engines do next. It counts envs and seconds, and never looks at a tensor."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

MAX_MERGED_ENVS = 256  # Past this, a batch gains nothing and its first client waits for its last.
LIGHT_RATIO = 4  # A client is light if it holds at most this many times the smallest one's envs.
ACTIVE_SECONDS = 10.0  # How long after its last job a client still counts as the smallest.
HEAVY_TURN_SECONDS = 0.015
LIGHT_TURN_SECONDS = 0.5
LEAST_LIGHT_ROWS = 16  # However slow the world, as a batch of one wastes most of any device.


@dataclass(eq=False, kw_only=True)
class Job:
    """Some work on each of `rows` envs. A client has one job at a time."""

    work: Hashable  # Jobs with equal work can share a call.
    rows: int
    client_envs: int
    done: int = 0  # Rows that have had their turn.


@dataclass(frozen=True)
class Turn:
    """One call of an engine, on some rows of each of some jobs."""

    shares: Sequence[tuple[Job, slice]]
    heavy: bool

    @property
    def work(self) -> Hashable:
        return self.shares[0][0].work

    @property
    def rows(self) -> int:
        return sum(cut.stop - cut.start for _, cut in self.shares)


@dataclass
class Scheduler:
    """Light and heavy clients take turns. Within each class it is first come, first served.

    Jobs that wait together share a turn, but nothing waits for a turn to fill. A job too large for
    its turn is cut, and the rest goes to the back. Heavy turns are short, so a light client is
    never behind much. Where all clients are alike, all are light, and batches stay whole.
    """

    _waiting: list[Job] = field(default_factory=list)
    _last_seen: dict[int, float] = field(default_factory=dict)  # By a client's number of envs.
    _rows_that_fit: dict[tuple[Hashable, bool], float] = field(default_factory=dict)
    _light_turn_seconds: float = 0.0
    _heavy_is_due: bool = False

    def add(self, job: Job, now: float) -> None:
        self._waiting.append(job)
        self._last_seen[job.client_envs] = now

    def remove(self, job: Job) -> None:
        if job in self._waiting:
            self._waiting.remove(job)

    def next_turn(self, now: float) -> Turn | None:
        if not self._waiting:
            return None
        most_light = LIGHT_RATIO * self._smallest_client(now)
        due = [job for job in self._waiting if (job.client_envs > most_light) == self._heavy_is_due]
        first = (due or self._waiting)[0]
        heavy = first.client_envs > most_light
        self._heavy_is_due = not heavy

        room = min(round(self._fit(first.work, heavy)), max(first.rows, MAX_MERGED_ENVS))
        shares = []
        for job in due or list(self._waiting):
            # Cutting a job only to fill a turn would make it wait through the whole queue again.
            if job is first or (job.work == first.work and job.rows - job.done <= room):
                rows = slice(job.done, min(job.done + room, job.rows))
                shares.append((job, rows))
                room, job.done = room - (rows.stop - rows.start), rows.stop
                self._waiting.remove(job)
                if job.done < job.rows:
                    self._waiting.append(job)
        return Turn(shares, heavy)

    def took(self, turn: Turn, seconds: float) -> None:
        """Learns how many rows fit in a turn."""
        if turn.heavy:
            # Where even a light turn is slow, cutting finer would gain little and waste much.
            target = max(HEAVY_TURN_SECONDS, 2 * self._light_turn_seconds)
        else:
            target = LIGHT_TURN_SECONDS
            # It rises slowly, so that one slow call, such as a model's first, changes nothing.
            self._light_turn_seconds = min(seconds, 1.05 * self._light_turn_seconds + 1e-3)
        fit, measured = self._fit(turn.work, turn.heavy), turn.rows * target / max(seconds, 1e-6)
        if seconds > target or measured > fit:  # A part-filled turn overstates the cost of a row.
            self._rows_that_fit[turn.work, turn.heavy] = math.sqrt(fit * measured)

    def _fit(self, work: Hashable, heavy: bool) -> float:
        least = 1 if heavy else LEAST_LIGHT_ROWS
        return max(least, self._rows_that_fit.get((work, heavy), LEAST_LIGHT_ROWS))

    def _smallest_client(self, now: float) -> int:
        recent = [envs for envs, seen in self._last_seen.items() if now - seen < ACTIVE_SECONDS]
        return min(recent + [job.client_envs for job in self._waiting])
