site_name: rsbjax
site_description: Replica symmetry breaking, solved with JAX
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

nav:
  - Start:
      - index.md
      - usage.md
      - models.md
      - conventions.md
      - pitfalls.md
  - Models:
      - spin-glasses.md
      - hopfield.md
      - learning.md
      - synapses.md
      - capacity.md
      - data.md
      - simulation.md
      - new-model.md
      - replica.md
  - Results:
      - observables.md
      - derivatives.md
      - sweeps.md
      - phase-diagrams.md
      - files.md
      - toolkit.md
  - Evidence:
      - method.md
      - theorems.md
      - validation.md
      - papers.md
      - misprints.md
      - performance.md
  - API reference:
      - api/models.md
      - api/replica.md
      - api/solving.md
      - api/optim.md
      - api/results.md
      - api/plot.md
      - api/simulate.md
      - api/toolkit.md
      - api/two-layer.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

hooks:
  - docs/hooks.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
