site_name: boostgate
site_description: Train, evaluate and gate tabular models.
use_directory_urls: false  # so that the site also opens from a folder
docs_dir: build/manual  # `make docs` puts docs/ there, with the README as its home page

theme:
  font: false  # nothing is fetched from elsewhere
  features: [content.code.copy, navigation.footer, navigation.sections, toc.integrate]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            line_length: 100
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

nav:
  - Home: index.md
  - Guides:
      - From a table to an explained model: guides/explaining.md
      - Customers and time: guides/customers-and-time.md
      - Pricing with counts and exposure: guides/pricing.md
      - Gating someone else's model: guides/gating.md
      - A weekly retrain: guides/weekly.md
      - migrating.md
  - The library:
      - data.md
      - training.md
      - trees.md
      - derived-features.md
      - linear.md
      - objectives.md
      - metrics.md
      - models.md
      - uncertainty.md
      - exports.md
      - scale.md
      - commands.md
  - The gate:
      - gate.md
      - evidence.md
      - release.md
      - monitor.md
      - suites.md
      - off-policy.md
      - store.md
      - privacy.md
  - API reference:
      - api/training.md
      - api/models.md
      - api/objectives.md
      - api/sklearn.md
      - api/integrations.md
      - api/replay.md
  - The project:
      - performance.md
      - methods.md
      - model-file.md
      - architecture.md
      - changelog.md
