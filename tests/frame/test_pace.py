from vagusmaker_agents.models.base import Load
from vagusmaker_cli.pace import Pace
from vagusmaker_runner.progress import Pulse


def pulse(rows, allowance=100, **seconds):
    return Pulse(rows, 0, allowance, [Load(name, rows, each) for name, each in seconds.items()], "rows")


def test_it_gives_rows_calls_and_time_left_and_names_nothing_when_all_is_even():
    text = Pace(100, 2000, 0).describe(pulse(200, a=50, b=60), 10)
    assert text == "200/2,000 rows  40 calls/s  0:03:00 left  VTI 0"


def test_the_brake_shows_only_while_it_is_on():
    assert "braked to 10%" in Pace(0, 9, 0).describe(pulse(1, 10), 1)


def test_the_bottleneck_and_the_time_left_follow_the_latest_work():
    pace = Pace(0, 2000, 0)
    assert "bottleneck: a" in pace.describe(pulse(1000, a=9000, b=1000), 100)
    text = pace.describe(pulse(1100, a=9100, b=1500), 200)
    assert "bottleneck: b" in text and "0:15:00 left" in text


def test_a_slow_voter_is_named_from_its_first_replies_unless_the_work_goes_on_without_it():
    quick, slow = Load("quick", 100, 50), Load("slow", 10, 20)
    assert "bottleneck: slow" in Pace(0, 999, 0).describe(Pulse(10, 0, 100, [quick, slow]), 2)
    left_out = Pulse(100, 0, 100, [quick, slow._replace(withdrawn=90)])
    assert "bottleneck" not in Pace(0, 999, 0).describe(left_out, 2)


def test_before_the_first_step_there_is_no_estimate():
    assert "? left" in Pace(0, 9, 0).describe(pulse(0, a=0), 0)
