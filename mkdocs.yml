site_name: napari-mnn
site_description: Remove cosmic rays, hot pixels, stripes and noise from image stacks
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Using it:
      - tutorial.md
      - widgets.md
      - command-line.md
      - api.md
      - files.md
      - large-stacks.md
  - How it works:
      - method.md
      - defects-and-stripes.md
      - paper.md
      - benchmarks.md
      - architecture.md
