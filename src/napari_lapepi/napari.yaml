name: napari-lapepi
display_name: LapEPI light fields
visibility: public
categories: ["Image Processing", "IO", "Measurement", "Transformations", "Visualization"]
contributions:
  commands:
    - id: napari-lapepi.read
      title: Open a light field
      python_name: napari_lapepi.plugin.reader:get_reader
    - id: napari-lapepi.write_layer
      title: Save a light field
      python_name: napari_lapepi.plugin.writer:write_layer
    - id: napari-lapepi.write_layers
      title: Save the channels of a light field
      python_name: napari_lapepi.plugin.writer:write_layers
    - id: napari-lapepi.reconstruct
      title: Dense views of a light field
      python_name: napari_lapepi.plugin.commands:dense_views_now
    - id: napari-lapepi.deconvolve
      title: Volume of a light field
      python_name: napari_lapepi.plugin.commands:volume_now
    - id: napari-lapepi.panel
      title: Light fields
      python_name: napari_lapepi.plugin.widgets:Panel
    - id: napari-lapepi.explore
      title: Explore views
      python_name: napari_lapepi.plugin.widgets:ExploreWidget
    - id: napari-lapepi.cell
      title: Simulated cell
      python_name: napari_lapepi.plugin.reader:cell_sample
    - id: napari-lapepi.beads
      title: Simulated beads
      python_name: napari_lapepi.plugin.reader:beads_sample
    - id: napari-lapepi.neurons
      title: Simulated recording of neurons
      python_name: napari_lapepi.plugin.reader:neurons_sample
    - id: napari-lapepi.leaves
      title: Simulated leaves
      python_name: napari_lapepi.plugin.reader:leaves_sample
    - id: napari-lapepi.raw
      title: Simulated raw frame
      python_name: napari_lapepi.plugin.reader:raw_sample
  readers:
    - command: napari-lapepi.read
      accepts_directories: true
      filename_patterns:
        - "*.lf.tif"
        - "*.tif"
        - "*.tiff"
        - "*.png"
        - "*.jpg"
        - "*.jpeg"
        - "*.bmp"
        - "*.pgm"
        - "*.ppm"
        - "*.nd2"
        - "*.czi"
        - "*.zarr"
        - "*.lfc"
        - "*-lenslet.txt"
        - "*-optics.txt"
        - "*.calibration.json"
  writers:
    - command: napari-lapepi.write_layer
      display_name: Light field
      layer_types: ["image"]
      filename_extensions: [".lf.tif"]
    - command: napari-lapepi.write_layers
      display_name: Light field with channels
      layer_types: ["image+"]
      filename_extensions: [".lf.tif"]
  widgets:
    - { command: napari-lapepi.panel, display_name: Light fields }
    - { command: napari-lapepi.explore, display_name: Explore views }
  sample_data:
    - { command: napari-lapepi.neurons, key: neurons, display_name: "Neurons firing, lenslet recording" }
    - { command: napari-lapepi.cell, key: cell, display_name: "Fluorescent cell, 5×5 views" }
    - { command: napari-lapepi.beads, key: beads, display_name: "Beads at NA 1.2, round pupil" }
    - { command: napari-lapepi.leaves, key: leaves, display_name: "Leaves, colour camera array" }
    - { command: napari-lapepi.raw, key: raw, display_name: "Beads, raw lenslet frame" }
  menus:
    napari/layers/transform:
      - command: napari-lapepi.reconstruct
      - command: napari-lapepi.deconvolve
