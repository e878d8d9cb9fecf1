id: edit
version: 1.0.0
levels:
  - id: work
    tools: [write_file, edit_file, read_file, list_files, ask_user]
