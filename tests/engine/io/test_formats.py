import gzip
import subprocess
import sys
import tarfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from cases import PYDICOM_SAMPLES, linux_only
from dicoms import save_dicom
from helpers import save_volume

from cogan.errors import CoganError
from cogan.io.formats import read_pixels
from cogan.io.scan import read_scan


def write_oversized_files(directory):
    plain = save_volume(directory / "a.nii", np.zeros((2, 2, 2), np.float64)).read_bytes()
    for side in (30000, 1000):
        header = plain[:42] + np.full(3, side, "<i2").tobytes() + plain[48:]
        (directory / f"{side}.nii.gz").write_bytes(gzip.compress(header))
        sizes = f"{side} {side} {side}"
        (directory / f"{side}.nrrd").write_text(
            f"NRRD0004\ntype: double\ndimension: 3\nsizes: {sizes}\nendian: little\n"
            "encoding: raw\n\nxx"
        )
        (directory / f"{side}.mha").write_text(
            f"NDims = 3\nDimSize = {sizes}\nElementType = MET_DOUBLE\nElementDataFile = LOCAL\nxx"
        )
    (directory / "a.nii").unlink()
    dicom = save_dicom(directory / "wide.dcm", np.zeros((77, 77)))
    dicom.write_bytes(dicom.read_bytes().replace(b"US\x02\x00M\x00", b"US\x02\x00\xff\xff"))
    member = tarfile.TarInfo("task/huge.nii")
    member.size = 2**50
    (directory / "full.tar").write_bytes(member.tobuf(tarfile.GNU_FORMAT) + bytes(2048))
    return sorted(directory.iterdir())


@pytest.mark.parametrize(
    "sample_directory",
    [PYDICOM_SAMPLES, Path(nib.__file__).parent / "tests" / "data"],
    ids=["pydicom", "nibabel"],
)
def test_read_scan_opens_or_names_every_library_sample_file(sample_directory):
    opened = 0
    for path in filter(Path.is_file, sample_directory.rglob("*")):
        try:
            scan = read_scan(path)
        except CoganError as error:
            assert path.name in str(error)
            continue
        opened += 1
        assert np.isfinite(scan.pixels).all()
        if ".nii" in path.name:
            reference = np.nan_to_num(nib.load(path).get_fdata())
            assert np.allclose(
                np.nan_to_num(read_pixels(path)).reshape(reference.shape), reference, rtol=1e-5
            )
    assert opened >= (45 if sample_directory == PYDICOM_SAMPLES else 5)


def test_read_scan_rejects_a_header_over_the_voxel_limit(tmp_path):
    header = bytearray(save_volume(tmp_path / "a.nii", np.zeros((2, 2, 2), np.uint8)).read_bytes())
    header[42:48] = np.full(3, 30000, "<i2").tobytes()
    (tmp_path / "a.nii").write_bytes(header)
    with pytest.raises(CoganError, match="the limit is"):
        read_scan(tmp_path / "a.nii")


@pytest.mark.slow
@linux_only
def test_find_dataset_rejects_oversized_headers_within_resource_limits(tmp_path):
    script = """
import resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from cogan.errors import CoganError
from cogan.io.layouts import find_dataset
from cogan.tasks import finish
for name in sys.argv[1:]:
    try:
        finish(find_dataset(Path(name)), lambda event: print(getattr(event, "message", "")))
    except CoganError as error:
        print(error)
"""
    files = write_oversized_files(tmp_path)
    process = subprocess.run([sys.executable, "-c", script, *files], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "full.tar is not unpacked: it would fill the disk" in process.stdout
    assert [p.name for p in files if f"{p.name} claims" not in process.stdout] == ["full.tar"]
