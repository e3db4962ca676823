name: napari-cogan
display_name: CoGAN
categories: [Annotation, Segmentation]
contributions:
  commands:
    - id: napari-cogan.dock
      title: Label, train and review
      python_name: napari_cogan.dock:CoganDock
    - id: napari-cogan.read
      title: Open medical images
      python_name: napari_cogan.reader:get_reader
    - id: napari-cogan.write_labels
      title: Save a mask on its image's grid
      python_name: napari_cogan.writer:write_labels
    - id: napari-cogan.phantom
      title: Synthetic phantom
      python_name: napari_cogan.samples:create_phantom_layers
  widgets:
    - command: napari-cogan.dock
      display_name: Segment
  readers:
    # Not .png: a second reader would make napari ask which to use for every PNG file.
    - command: napari-cogan.read
      accepts_directories: true
      filename_patterns:
        ["*.nii", "*.nii.gz", "*.NII", "*.NII.GZ", "*.IMG", "*.img", "*.dcm", "*.DCM", "*.nrrd",
         "*.nhdr", "*.mha", "*.mhd", "*.hdr", "*.tar", "*.zip"]
  writers:
    - command: napari-cogan.write_labels
      display_name: Mask on the image's grid
      layer_types: [labels]
      filename_extensions: [".nii.gz", ".nii", ".png", ".seg.nrrd", ".nrrd", ".mha", ".dcm"]
  sample_data:
    - command: napari-cogan.phantom
      key: phantom
      display_name: Synthetic phantom
