"""The scheduler, against a clock of its own."""

from hypothesis import given, settings
from hypothesis import strategies as st

from worldsim_server.scheduler import HEAVY_TURN_SECONDS, Job, Scheduler


def simulate(sizes, turns, call_seconds=0.003, row_seconds=0.0007):
    """Clients that ask again a turn after each answer. Gives their waits, and each turn's rows."""
    scheduler, now, waits, rows = Scheduler(), 0.0, [[] for _ in sizes], []
    asked, arriving = {}, list(range(len(sizes)))
    for _ in range(turns):
        turn = scheduler.next_turn(now)
        for client in arriving:
            job = Job(work="step", rows=sizes[client], client_envs=sizes[client])
            asked[job], arriving = (client, now), []
            scheduler.add(job, now)
        turn = turn or scheduler.next_turn(now)
        seconds = call_seconds + row_seconds * turn.rows
        scheduler.took(turn, seconds)
        now += seconds
        rows.append(turn.rows)
        for job, cut in turn.shares:
            if cut.stop == job.rows:
                client, since = asked.pop(job)
                waits[client].append(now - since)
                arriving.append(client)
    return waits, rows


def test_a_small_client_waits_for_one_short_turn_however_many_large_ones_there_are():
    for sizes in ([1, 1024], [1, 1024, 1024, 64], [1, *[16] * 256]):
        (small, *large), rows = simulate(sizes, 1500)
        assert max(small[5:]) < 1.5 * HEAVY_TURN_SECONDS
        assert all(large) and sum(rows) > 10 * len(small)


def test_clients_that_are_alike_keep_whole_batches():
    assert set(simulate([64], 20)[1][5:]) == {64}
    assert set(simulate([16] * 256, 20)[1][5:]) == {256}
    assert set(simulate([1024], 20, row_seconds=1e-5)[1][5:]) == {1024}


def test_in_a_crowd_nobody_waits_through_the_queue_twice():
    waits, _ = simulate([16] * 256, 400, row_seconds=0.0023)
    assert max(wait for client in waits for wait in client) < 1.1 * 4096 * 0.0023


def test_a_model_whose_every_call_is_slow_is_not_cut_to_single_rows():
    _, rows = simulate([1, 1024], 600, call_seconds=0.1, row_seconds=0.001)
    assert max(rows[-4:]) > 50


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(1, 400)), max_size=12), st.floats(0, 1)
)
def test_every_row_gets_one_turn_in_order_and_only_beside_the_same_work(wanted, seconds):
    scheduler = Scheduler()
    served = {Job(work=work, rows=rows, client_envs=rows): [] for work, rows in wanted}
    for job in served:
        scheduler.add(job, 0)
    while turn := scheduler.next_turn(0):
        scheduler.took(turn, seconds)
        for job, cut in turn.shares:
            assert job.work == turn.work
            served[job] += range(cut.start, cut.stop)
    assert all(rows == list(range(job.rows)) for job, rows in served.items())
