from cogan.training.phases import Phase, run_phases
from cogan.training.schedule import TrainingSchedule


class CountingPhase(Phase):
    def __init__(self, last_step):
        self.last_step, self.has_published = last_step, False

    def is_finished(self, schedule):
        return schedule.step_count >= self.last_step

    def run_iteration(self, schedule):
        return 1

    def describe_stage(self):
        return f"Up to {self.last_step}"

    def finish(self, schedule):
        self.has_published = True


def test_run_phases_runs_each_phase_until_it_is_finished():
    phases, schedule = (
        [CountingPhase(2), CountingPhase(2), CountingPhase(3)],
        TrainingSchedule(3, True),
    )
    assert list(run_phases(phases, schedule, bool)) == [phases[0], phases[0], phases[2]]
    assert all(phase.has_published for phase in phases)


def test_run_phases_does_not_publish_a_stopped_phase():
    phases, schedule = [CountingPhase(2), CountingPhase(9)], TrainingSchedule(9, True)
    assert len(list(run_phases(phases, schedule, lambda: schedule.step_count == 3))) == 4
    assert [phase.has_published for phase in phases] == [True, False]
