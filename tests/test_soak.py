"""The soak's loads still run, and its checks can fail."""

import soak
import soak_loads
from resp import client
from soak import LIVES, SLACK, Soak, Weir, growth


def test_a_moment_of_it_loses_nothing(tmp_path):
    trial = Soak(tmp_path / "soak")
    trial.run([(1, Weir.kill), (1, Weir.stop)])
    assert trial.faults == []


def test_a_lost_message_is_noticed(tmp_path, monkeypatch):
    def kill_and_lose(weir):
        client(weir).rpop("list", 2 * soak_loads.BATCH)
        weir.kill()

    monkeypatch.setattr(soak, "ACCOUNTED", [soak_loads.redis_list])
    monkeypatch.setattr(soak, "PASSING", [])
    monkeypatch.setattr(soak, "PATIENCE", 1)
    trial = Soak(tmp_path / "soak")
    trial.run([(0.7, kill_and_lose)])
    (fault,) = trial.faults
    assert " lost, " in fault


def test_growth_is_noticed_within_a_life_and_across_restarts():
    def samples(rise):
        lives = [(life, second) for life, (length, _) in enumerate(LIVES) for second in range(60 * length)]
        return [dict.fromkeys(SLACK, 50) | {"life": life} | rise(life, second) for life, second in lives]

    assert growth(samples(lambda life, second: {"disk MiB": second % 60})) == []
    assert growth(samples(lambda life, second: {"descriptors": second / 60})) == [
        "descriptors rose by 4.0 in the first long life",
        "descriptors rose by 4.0 in the second",
    ]
    assert growth(samples(lambda life, second: {"disk MiB": 20 * life})) == [
        "disk MiB rose by 60.0 from one to the other"
    ]
