from cases import create_test_study, generate_image

from cogan.study.scan_cache import ScanCache


def test_read_scan_evicts_the_least_recently_used_scan(tmp_path):
    study = create_test_study(tmp_path, {"a": 0, "b": 1, "c": 2})
    first, second, third = study.cases.values()
    cache = ScanCache(study, max_bytes=2 * generate_image(0).nbytes)
    scan = cache.read_scan(first)
    cache.read_scan(second)
    assert cache.get_cached_scan(first) is scan
    cache.read_scan(third)
    assert [bool(cache.get_cached_scan(case)) for case in (first, second, third)] == [
        True,
        False,
        True,
    ]


def test_read_scan_caches_an_oversized_scan(tmp_path):
    study = create_test_study(tmp_path, {"a": 0})
    cache = ScanCache(study, max_bytes=100)
    assert cache.read_scan(study.cases["a"]) is cache.get_cached_scan(study.cases["a"])
