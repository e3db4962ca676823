"""Writing DICOM files as scanners do."""

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset


def save_dicom(path, pixels, syntax=None, photometric="MONOCHROME2", bits=16, **fields):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    default_fields = {
        "SOPClassUID": uid.DigitalXRayImageStorageForPresentation,
        "Modality": "DX",
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": uid.generate_uid(),
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientName": "Müller^Secret",
    }
    dataset.update(default_fields | fields)
    dataset.set_pixel_data(np.ascontiguousarray(pixels, np.uint16), photometric, bits)
    if syntax:
        dataset.compress(syntax)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def save_series(directory, volume, affine, series_number=1, syntax=None, **fields):
    """Write a CT `volume` with its RAS `affine`, in shuffled files that have no suffix."""
    lps = np.diag([-1, -1, 1]) @ affine[:3]
    spacing = np.linalg.norm(lps[:, :3], axis=0)
    series_fields = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "SeriesInstanceUID": uid.generate_uid(),
        "FrameOfReferenceUID": uid.generate_uid(),
        "SeriesNumber": series_number,
        "PixelSpacing": spacing[1::-1].round(8).tolist(),
        "SliceThickness": round(spacing[2], 8),
        "ImageOrientationPatient": (lps[:, :2] / spacing[:2]).T.ravel().round(8).tolist(),
        "RescaleSlope": 0.5,
        "RescaleIntercept": -2000,
    }
    instance_numbers = np.random.default_rng(series_number).permutation(volume.shape[2])
    return [
        save_dicom(
            directory / f"IM{series_number}{name:03}",
            (volume[:, :, z].T + 2000) * 2,
            syntax,
            InstanceNumber=int(name),
            ImagePositionPatient=(lps @ [0, 0, z, 1]).round(6).tolist(),
            **series_fields | fields,
        )
        for z, name in enumerate(instance_numbers)
    ]


def build_item(**fields):
    item = Dataset()
    item.update(fields)
    return item


def build_slice_fields(z, x=0, **fields):
    """Return the attributes of an axial slice at (x, 0, z), with 1 mm pixels."""
    return {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "SeriesInstanceUID": "1.2.9",
        "FrameOfReferenceUID": "1.2.8",
        "SeriesNumber": 2,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PixelSpacing": [1, 1],
        "SliceThickness": 5,
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "ImagePositionPatient": [x, 0, round(float(z), 4)],
    } | fields


def save_slices(directory, slices, first_number=1):
    """Write a constant image for each (value, z, fields), numbered in order."""
    return [
        save_dicom(
            directory / f"IM{number:03}",
            np.full((4, 6), value),
            **build_slice_fields(z, **{"InstanceNumber": number} | fields),
        )
        for number, (value, z, fields) in enumerate(slices, first_number)
    ]


def save_enhanced(path, frames, **fields):
    """Write an Enhanced MR file with a constant frame for each (value, z, functional groups)."""
    shared = build_item(
        PixelMeasuresSequence=[build_item(PixelSpacing=[1, 1], SliceThickness=5)],
        PlaneOrientationSequence=[build_item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
    )
    per_frame = [
        build_item(PlanePositionSequence=[build_item(ImagePositionPatient=[0, 0, z])], **groups)
        for _, z, groups in frames
    ]
    return save_dicom(
        path,
        np.stack([np.full((4, 6), value) for value, _, _ in frames]),
        SOPClassUID=uid.EnhancedMRImageStorage,
        Modality="MR",
        SeriesInstanceUID="1.2.9",
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=per_frame,
        **fields,
    )
