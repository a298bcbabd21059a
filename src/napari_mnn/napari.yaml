name: napari-mnn
display_name: MNN restoration
icon: "napari_mnn.data:icon.svg"
categories: ["Image Processing", "IO"]
contributions:
  commands:
    - id: napari-mnn.restore
      title: Restore
      python_name: napari_mnn.plugin.widgets.restore:RestoreWidget
    - id: napari-mnn.restore_files
      title: Restore files
      python_name: napari_mnn.plugin.widgets.files:FilesWidget
    - id: napari-mnn.inspect
      title: Inspect
      python_name: napari_mnn.plugin.widgets.inspector:InspectWidget
    - id: napari-mnn.defects
      title: Find fixed defects
      python_name: napari_mnn.plugin.widgets.defects:DefectsWidget
    - id: napari-mnn.damage
      title: Simulate damage
      python_name: napari_mnn.plugin.widgets.damage:DamageWidget
    - id: napari-mnn.indian_pines
      title: Open Indian Pines
      python_name: napari_mnn.plugin.samples:indian_pines
    - id: napari-mnn.paper_simulation
      title: Open the paper's simulated data
      python_name: napari_mnn.plugin.samples:paper_simulation
    - id: napari-mnn.calcium_movie
      title: Open a simulated calcium movie
      python_name: napari_mnn.plugin.samples:calcium_movie
    - id: napari-mnn.read
      title: Read a stack
      python_name: napari_mnn.plugin.files:get_reader
    - id: napari-mnn.write
      title: Write a stack
      python_name: napari_mnn.plugin.files:write_image
    - id: napari-mnn.write_labels
      title: Write labels
      python_name: napari_mnn.plugin.files:write_labels
    - id: napari-mnn.write_channels
      title: Write channels as one hyperstack
      python_name: napari_mnn.plugin.files:write_channels
  widgets:
    - command: napari-mnn.restore
      display_name: Restore
      tabify: true
    - command: napari-mnn.restore_files
      display_name: Restore files
      tabify: true
    - command: napari-mnn.inspect
      display_name: Inspect
      tabify: true
    - command: napari-mnn.defects
      display_name: Find fixed defects
      tabify: true
    - command: napari-mnn.damage
      display_name: Simulate damage
      tabify: true
  menus:
    napari/layers/filter:
      - command: napari-mnn.restore
      - command: napari-mnn.restore_files
    napari/layers/measure:
      - command: napari-mnn.inspect
      - command: napari-mnn.defects
    napari/layers/data:
      - command: napari-mnn.damage
  sample_data:
    - command: napari-mnn.indian_pines
      key: indian_pines
      display_name: Indian Pines (hyperspectral, clean and damaged)
    - command: napari-mnn.paper_simulation
      key: paper_simulation
      display_name: The paper's simulated data (clean and damaged)
    - command: napari-mnn.calcium_movie
      key: calcium_movie
      display_name: Calcium movie (simulated, clean and damaged)
  readers:
    - command: napari-mnn.read
      accepts_directories: true
      filename_patterns:
        ["*.hdr", "*.HDR", "*.img", "*.dat", "*.raw", "*.bil", "*.bip", "*.bsq", "*.mat",
         "*.tif", "*.tiff", "*.btf", "*.tf8", "*.tf2", "*.lsm", "*.zarr",
         "*.h5", "*.hdf5", "*.he5", "*.nxs", "*.nc", "*.nc4",
         "*.mrc", "*.mrcs", "*.map", "*.rec", "*.st", "*.ali", "*.nd2", "*.czi", "*.lif", "*.lof",
         "*.wdf", "*.dm3", "*.dm4", "*.hspy", "*.bcf", "*.emd", "*.emi", "*.ser", "*.spd", "*.rpl",
         "*.pts", "*.sur", "*.tvf", "*.elid", "*.blo", "*.mib", "*.prz", "*.unf", "*.app5",
         "*.tvips", "*.xml"]
  writers:
    - command: napari-mnn.write
      display_name: Stack with its axes and metadata
      layer_types: ["image"]
      filename_extensions: [".tif", ".tiff", ".ome.tif", ".hdr", ".zarr", ".ome.zarr", ".npy"]
    - command: napari-mnn.write_labels
      display_name: Labels with their geometry
      layer_types: ["labels"]
      filename_extensions: [".tif", ".tiff", ".ome.tif", ".zarr", ".ome.zarr"]
    - command: napari-mnn.write_channels
      display_name: Channels as one hyperstack
      layer_types: ["image{2,64}"]
      filename_extensions: [".tif", ".tiff", ".ome.tif", ".zarr", ".ome.zarr"]
