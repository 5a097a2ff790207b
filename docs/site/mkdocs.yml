# `mkdocs build -f docs/site/mkdocs.yml` writes the manual to build/manual.
site_name: kerasish
docs_dir: ..
site_dir: ../../build/manual
exclude_docs: |
  /site/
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
  name: material
  # The default fonts would load from Google.
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions: [pymdownx.superfences, tables, toc]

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
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
