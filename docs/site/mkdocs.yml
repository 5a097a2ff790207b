# `mkdocs build -f docs/site/mkdocs.yml` writes the manual to build/manual.
site_name: kerasish
docs_dir: ..
site_dir: ../../build/manual
exclude_docs: |
  /site/mkdocs.yml
  __pycache__/
  *.py
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
# Links then work in a folder, with no server.
use_directory_urls: false
hooks: [hooks.py]

theme:
  name: readthedocs
  # highlight.js would load from another host, so Pygments colours the code.
  highlightjs: false
  navigation_depth: 3
extra_css: [site/manual.css]

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            extensions: [{hooks.py:FromRuntime: {}}]
            docstring_style: null
            filters: ["!^_"]
            heading_level: 3
            # The browser wraps signatures. A formatter would be started for each.
            line_length: 10000
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
