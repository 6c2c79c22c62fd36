site_name: bayeslin
site_description: Exact Bayesian linear regression, in one pass over any amount of data
site_dir: build/site
use_directory_urls: false # so that the site also opens from a folder

theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.tabs]

validation:
  links: {not_found: warn, anchors: warn}

markdown_extensions:
  - tables
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false}
            docstring_section_style: list
            extensions: [tools/manual_docstrings.py]
            filters: ["!^_"]
            inherited_members: true
            members_order: alphabetical
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Recipes:
      - recipes/index.md
      - recipes/forecaster.md
      - recipes/late-flights.md
      - recipes/claims.md
      - recipes/stores.md
      - recipes/rolling-betas.md
      - recipes/bandit.md
      - recipes/variables.md
      - recipes/serving.md
      - recipes/table.md
  - Explanations:
      - models.md
      - maths.md
      - intervals.md
      - active-learning.md
      - bias-variance.md
      - performance.md
      - architecture.md
  - Reference:
      - Models:
          - estimators.md
          - weights.md
          - bayesian.md
          - formulas.md
          - families.md
          - least-squares.md
          - lasso.md
          - choosing-features.md
          - groups.md
          - streams.md
          - drift.md
          - banks.md
          - lms.md
      - Data:
          - tables.md
          - frames.md
          - files.md
          - sparse.md
          - dask.md
          - spark.md
      - plots.md
      - command-line.md
      - API:
          - api.md
          - api/bayesian.md
          - api/classical.md
          - api/groups.md
          - api/streams.md
          - api/checks.md
          - api/results.md
          - api/data.md
          - api/plots.md
          - api/settings.md
      - combinations.md
      - limits.md
      - saved-format.md
      - migrating.md
      - examples.md
      - building.md
