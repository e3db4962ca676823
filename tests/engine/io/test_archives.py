import hashlib
import io
import os
import shutil
import tarfile
import zipfile

import numpy as np
import pytest
from helpers import save_volume, serve_bytes

from cogan.errors import CoganError
from cogan.files import TEMPORARY_PREFIX, get_home_directory
from cogan.io.download import Archive, download_msd_task
from cogan.io.layouts import find_dataset
from cogan.tasks import finish


def test_find_dataset_extracts_an_archive_once(phantoms, tmp_path):
    with tarfile.open(archive := tmp_path / "Task99.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("._Task99"))
        tar.add(phantoms, "Task99")
        tar.addfile(tarfile.TarInfo("Task99/imagesTr/._synthetic_01.nii.gz"))
    dataset, events = finish(find_dataset(archive)), []
    assert (dataset.name, dataset.cases) == ("Task99", finish(find_dataset(phantoms)).cases)
    finish(find_dataset(archive), events.append)
    assert not any("Unpacking" in event.stage for event in events)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../out.nii", tarfile.REGTYPE),
        ("{tmp}/out.nii", tarfile.REGTYPE),
        ("..\\out.nii", tarfile.REGTYPE),
        ("link", tarfile.SYMTYPE),
    ],
)
def test_find_dataset_rejects_path_traversal_and_links(tmp_path, monkeypatch, name, kind):
    monkeypatch.setenv("COGAN_HOME", str(tmp_path / "home"))
    with tarfile.open(archive := tmp_path / "bad.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("harmless.nii"), io.BytesIO())
        member = tarfile.TarInfo(name.format(tmp=tmp_path))
        member.type, member.linkname = kind, ".."
        tar.addfile(member)
    with pytest.raises(CoganError, match=r"bad\.tar is not unpacked.*outside its folder"):
        finish(find_dataset(archive))
    assert [path for path in get_home_directory().parent.rglob("*") if path.is_file()] == [archive]


def test_download_msd_task_verifies_the_checksum_and_downloads_once(phantoms, tmp_path):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        tar.add(phantoms, "Task00")
    with serve_bytes(packed.getvalue()) as (url, sent):
        with pytest.raises(CoganError, match="checksum"):
            finish(download_msd_task(Archive("Task00", url, "0" * 32), tmp_path))
        assert not any(tmp_path.iterdir())
        archive = Archive("Task00", url, hashlib.md5(packed.getvalue()).hexdigest())
        directories = [finish(download_msd_task(archive, tmp_path)) for _ in range(2)]
    assert len(sent) == 2
    assert len(finish(find_dataset(directories[1])).cases) == 6


def test_download_msd_task_deletes_a_killed_download(tmp_path):
    content, directory = bytes(2**10), tmp_path / "downloads"
    with serve_bytes(content) as (url, _):
        archive = Archive("Task00", url, "0" * 32)
        next(task := download_msd_task(archive, directory))
        killed_copy = shutil.copytree(directory, tmp_path / "killed")
        task.close()
        for path in killed_copy.rglob("*"):
            os.utime(path, (0, 0))
        assert len(list(killed_copy.glob(f"{TEMPORARY_PREFIX}*"))) == 1
        with pytest.raises(CoganError, match="checksum"):
            finish(download_msd_task(archive, killed_copy))
    assert list(killed_copy.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("../out.nii", lambda data: data, "outside its folder"),
        ("a.nii", lambda data: data[:-30], "damaged or truncated"),
        ("a.nii", lambda data: data.replace(b"voxels", b"pixels"), "damaged or truncated"),
        ("a.nii", lambda data: data.replace(b"\x14\0\0\0\0\0", b"\x14\0\x01\0\0\0"), "password"),
    ],
)
def test_find_dataset_names_the_cause_of_an_unusable_zip(tmp_path, name, damage, cause):
    with zipfile.ZipFile(archive := tmp_path / "bad.zip", "w") as writer:
        writer.writestr(name, "voxels")
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(CoganError, match=rf"bad\.zip .*{cause}"):
        finish(find_dataset(archive))


def test_find_dataset_names_an_archive_inside_a_directory(tmp_path):
    save_volume(tmp_path / "scans" / "a.nii", np.ones((4, 5, 6), np.int16))
    for name in ("b.ZIP", "._b.ZIP"):
        zipfile.ZipFile(tmp_path / "scans" / name, "w").close()
    (exclusion,) = finish(find_dataset(tmp_path)).exclusions
    assert exclusion.files == ("scans/b.ZIP",)
    assert "not extracted" in exclusion.cause
