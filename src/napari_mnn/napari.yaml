name: napari-mnn
display_name: MNN restoration
contributions: {}
