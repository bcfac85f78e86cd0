- id: tvmscript-check
  name: check TVMScript
  description: Report the mistakes in TVMScript functions and modules, without running them
  entry: tvmscript check
  language: python
  types: [python]
  # The command shares the files among the cores itself.
  require_serial: true
