"""Time the listing of a synthetic PACS export, against SimpleITK's series scan.

    python benchmarks/list_series.py --files 2000 20000

Each measurement runs in a new process, after its imports, with the files in the page cache.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from io import BytesIO
from pathlib import Path

import pydicom
import SimpleITK as sitk
from pydicom import examples

from cogan.io.format_registry import IMAGE_FORMATS
from cogan.io.layouts import find_dataset
from cogan.tasks import finish

RSS_UNITS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


def write_export(root: Path, file_count: int, slice_count: int, side: int) -> None:
    """Write series of `slice_count` files without suffixes, with a real CT scanner's header."""
    dataset = examples.ct
    dataset.Rows = dataset.Columns = side
    dataset.PixelData = bytes(2 * side * side)
    # Replacing fixed-width placeholders is far faster than encoding each file.
    dataset.PatientID, dataset.InstanceNumber = "P7777771", 7777772
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = "1.2.17777771", "1.3.17777771"
    dataset.SOPInstanceUID = "1.4.17777771.17777772"
    dataset.ImagePositionPatient = [-158, -179, "1.7777772e4"]
    pydicom.dcmwrite(template := BytesIO(), dataset, enforce_file_format=True)
    for file_index in range(file_count):
        series_index, slice_index = divmod(file_index, slice_count)
        directory = root / f"PA{series_index:06}" / "ST000001" / "SE000002"
        directory.mkdir(parents=True, exist_ok=True)
        content = template.getvalue().replace(b"7777771", b"%07d" % series_index)
        content = content.replace(b"1.7777772e4", b"%011.3f" % (series_index + 2.5 * slice_index))
        content = content.replace(b"7777772", b"%07d" % slice_index)
        (directory / f"IM{slice_index:06}").write_bytes(content)


def list_with_cogan(root: Path) -> int:
    """Return the number of files in the cases, which also have their grids and fingerprints."""
    return sum(len(case.files) for case in finish(find_dataset(root)).cases)


def list_with_simpleitk(root: Path) -> int:
    """Return the number of files in each directory's sorted series, in one pass over the files."""
    return sum(
        len(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory)))
        for directory, _, file_names in root.walk()
        if file_names
    )


def measure_listing(list_files: Callable[[Path], int], root: Path) -> tuple[float, ...]:
    """Return the file count, the wall-clock and CPU seconds, and the growth of peak RSS in MB."""
    for image_format in IMAGE_FORMATS:
        image_format.load_codec()
    start_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    file_count = list_files(root)
    seconds = time.perf_counter() - start_time, time.process_time() - start_cpu_time
    rss_growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start_rss
    return file_count, *seconds, rss_growth / RSS_UNITS_PER_MB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[2000, 20000], help="file counts")
    parser.add_argument("--slices", type=int, default=200, help="files in each series")
    parser.add_argument("--side", type=int, default=128, help="rows and columns of each image")
    arguments = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    print("program    files  wall s  CPU s  added MB")
    for file_count in arguments.files:
        with tempfile.TemporaryDirectory() as directory:
            write_export(Path(directory), file_count, arguments.slices, arguments.side)
            for name, function in (("cogan", list_with_cogan), ("SimpleITK", list_with_simpleitk)):
                with ProcessPoolExecutor(1, context) as executor:
                    result = executor.submit(measure_listing, function, Path(directory)).result()
                print("{:9} {:6} {:7.2f} {:6.2f} {:9.0f}".format(name, *result), flush=True)


if __name__ == "__main__":
    main()
