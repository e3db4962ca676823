from cogan.benchmark.grid import Grid
from cogan.benchmark.protocols import PROTOCOLS
from cogan.benchmark.results import read_published_results


def test_read_published_results_match_trials_of_their_protocol(study):
    for name, protocol in PROTOCOLS.items():
        titles = {trial.title for trial in Grid(name).list_trials(study, 0)}
        for title, unlabelled_count, _ in read_published_results(name):
            assert title in titles
            assert unlabelled_count in (0, *protocol.unlabelled_counts)
    assert read_published_results("hippocampus")["Diff-CoGAN", 2900, "G2"]["hd"] == 5.765
