site_name: bayeslin
site_description: Bayesian regression over any amount of data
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
      - recipes/ab-test.md
      - recipes/clinical-trial.md
      - recipes/event-study.md
      - recipes/marketing.md
      - recipes/forecaster.md
      - recipes/late-flights.md
      - recipes/claims.md
      - recipes/stores.md
      - recipes/rolling-betas.md
      - recipes/bandit.md
      - recipes/variables.md
      - recipes/serving.md
      - recipes/table.md
  - Guide:
      - models.md
      - Outcome:
          - bayesian.md
          - families.md
          - intervals.md
      - Terms:
          - formulas.md
          - groups.md
          - lasso.md
          - choosing-features.md
      - Data:
          - estimators.md
          - frames.md
          - tables.md
          - weights.md
          - files.md
          - sparse.md
          - dask.md
          - spark.md
      - Questions:
          - questions.md
          - least-squares.md
          - plots.md
          - active-learning.md
          - bias-variance.md
      - Streams:
          - streams.md
          - drift.md
          - banks.md
          - lms.md
  - Reference:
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
      - maths.md
      - performance.md
      - examples.md
      - building.md
