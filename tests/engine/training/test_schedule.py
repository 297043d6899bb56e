import pytest

from tfgcnn.engine.training.schedule import Schedule
from tfgcnn.settings.training_flags import TrainConfig


@pytest.mark.parametrize(
    ("flags", "steps_per_epoch", "total", "eval_every"),
    [
        ({"epochs": 3}, 10, 30, 10),
        ({"epochs": 3, "max_steps": 12}, 10, 12, 10),
        ({"epochs": 3, "max_steps": 99, "eval_every": 7}, 10, 30, 7),
        ({"max_steps": 5000}, 100, 5000, 100),
        ({}, 100, 600, 100),
        ({}, 2, 300, 50),
    ],
)
def test_length(flags, steps_per_epoch, total, eval_every):
    schedule = Schedule.of(TrainConfig(**flags), steps_per_epoch, usual_epochs=6, fewest_steps=300)
    assert (schedule.total_steps, schedule.eval_every) == (total, eval_every)


@pytest.mark.parametrize(
    ("decay", "rates"),
    [
        ("linear", [1, 2, 2, 1.5, 1, 0.5]),
        ("cosine", [1, 2, 2, 1 + 0.5**0.5, 1, 1 - 0.5**0.5]),
        ("none", [1, 2, 2, 2, 2, 2]),
    ],
)
def test_warm_up_and_decay(decay, rates):
    schedule = Schedule.of(
        TrainConfig(learning_rate=2, warmup_steps=2, epochs=1, decay=decay), 6, 4, 100
    )
    assert [schedule.learning_rate(step) for step in range(6)] == pytest.approx(rates)


def test_a_rate_that_is_scaled_with_the_replicas_always_warms_up():
    def schedule(scaling):
        flags = {"learning_rate": 1, "max_steps": 200, "warmup_steps": 0}
        return Schedule.of(
            TrainConfig(**flags, scale_learning_rate=scaling), 10, 4, 100, replicas=4
        )

    assert [schedule(scaling).peak for scaling in ("none", "sqrt", "linear")] == [1, 2, 4]
    assert [schedule(scaling).learning_rate(0) for scaling in ("none", "linear")] == [1, 0.4]
