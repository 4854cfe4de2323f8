site_name: regressax
theme: readthedocs
nav:
  - index.md
  - Guides:
      - factorial.md
      - within-subjects.md
      - vowels.md
      - accuracy.md
      - curves.md
      - bayes-factors.md
      - planning.md
  - Writing a model:
      - from-r.md
      - formulas.md
      - codings.md
      - families.md
  - Fitting:
      - least-squares.md
      - anova.md
      - correlation.md
      - mixed.md
      - smooths.md
      - meta-analysis.md
      - bayesian.md
  - Reading and reporting:
      - effects.md
      - paper.md
      - saving.md
  - Many fits and large data:
      - refits.md
      - dask.md
  - Reference:
      - api.md
      - performance.md
      - limits.md
  - Inside:
      - methods.md
      - sampler.md
      - extending.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
