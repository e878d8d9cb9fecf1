rules:
  - id: python-sql-injection
    message: SQL is built from a variable (CWE-89). Pass values as query parameters.
    severity: ERROR
    languages: [python]
    mode: taint
    pattern-sources:
      - &built
        patterns:
          - pattern-either:
              - pattern: f"...{$X}..."
              - pattern: '"..." + $X'
              - pattern: $X + "..."
              - pattern: '"..." % $X'
              - pattern: '"...".format(...)'
          - pattern-not: '"..."'
          - pattern-not: '"..." % int(...)'
      - patterns:
          - pattern: $TEXT += $X
          - pattern-not: $TEXT += "..."
          - focus-metavariable: $X
      - &request
        pattern-either:
          - patterns:
              - pattern-either:
                  - pattern: request.$PART
                  - pattern: flask.request.$PART
                  - pattern: self.request.$PART
              - metavariable-regex:
                  metavariable: $PART
                  regex: (args|form|values|json|get_json|data|body|files|cookies|headers|GET|POST|FILES|COOKIES|query_params|path_params|query|match_info)$
          - patterns:
              - pattern-inside: |
                  @$APP.$VERB("...", ...)
                  def $VIEW(..., $ARG, ...): ...
              - metavariable-regex: {metavariable: $VERB, regex: (route|get|post|put|delete)$}
              - metavariable-regex: {metavariable: $ARG, regex: '(?!(self|request|db|session)$)'}
              - focus-metavariable: $ARG
    pattern-propagators:
      - {pattern: $LIST.append($PART), from: $PART, to: $LIST}
    pattern-sanitizers:
      - &number
        pattern-either: [{pattern: int(...)}, {pattern: float(...)}]
      - pattern: $QUERY.where(...)
      - pattern: $QUERY.values(...)
      - pattern: $QUERY.filter_by(...)
    pattern-sinks:
      - patterns:
          - pattern-either:
              - patterns:
                  - pattern: $DB.$RUN($SQL, ...)
                  - metavariable-regex:
                      metavariable: $RUN
                      regex: (execute|executemany|executescript|exec_driver_sql|raw|fetchrow|fetchval|read_sql|read_sql_query)$
              - patterns:
                  - pattern: $DB.$RUN($SQL, ...)
                  - metavariable-regex: {metavariable: $RUN, regex: (query|fetch|fetch_all|fetch_one|sql)$}
                  - metavariable-regex: {metavariable: $SQL, regex: '(?is)(sql|query)$|.*\b(select|insert|update|delete)\s'}
              - pattern: sqlalchemy.text($SQL)
              - pattern: django.db.models.expressions.RawSQL($SQL, ...)
          - focus-metavariable: $SQL

  - id: python-shell-injection
    message: A shell runs a command that is not constant (CWE-78). Pass a list of arguments, with no shell.
    severity: ERROR
    languages: [python]
    patterns:
      - pattern-either:
          - pattern: os.system($COMMAND)
          - pattern: os.popen($COMMAND, ...)
          - pattern: subprocess.getoutput($COMMAND)
          - pattern: subprocess.getstatusoutput($COMMAND)
          - pattern: asyncio.create_subprocess_shell($COMMAND, ...)
          - pattern: subprocess.$RUN($COMMAND, ..., shell=True, ...)
          - pattern: subprocess.$RUN(..., args=$COMMAND, ..., shell=True, ...)
          - pattern: subprocess.$RUN(["=~/(.*.)?sh$/", "-c", $COMMAND], ...)
      - pattern-not: $F("...", ...)
      - pattern-not: $F([$SHELL, "-c", "..."], ...)

  - id: python-code-injection
    message: Text that is not constant is run as code (CWE-95). Parse it, with json or ast.literal_eval.
    severity: ERROR
    languages: [python]
    patterns:
      - pattern-either: [{pattern: "eval($CODE, ...)"}, {pattern: "exec($CODE, ...)"}]
      - pattern-not: $F("...", ...)

  - id: python-path-traversal
    message: A request chooses a file's path (CWE-22). Confine it to one folder.
    severity: ERROR
    languages: [python]
    mode: taint
    pattern-sources: [*request]
    pattern-sanitizers:
      - *number
      - pattern: os.path.basename(...)
      - pattern: secure_filename(...)
      - pattern: werkzeug.utils.secure_filename(...)
      - pattern: werkzeug.utils.safe_join(...)
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: open($PATH, ...)
              - pattern: flask.send_file($PATH, ...)
              - pattern: FileResponse($PATH, ...)
              - pattern: os.remove($PATH)
              - pattern: os.unlink($PATH)
              - pattern: shutil.rmtree($PATH, ...)
              - pattern: $PATH.read_text(...)
              - pattern: $PATH.read_bytes()
              - pattern: $PATH.write_text(...)
              - pattern: $PATH.write_bytes(...)
          - focus-metavariable: $PATH

  - id: python-template-injection
    message: A template is built from a variable (CWE-1336). Keep it constant, and pass values to it.
    severity: ERROR
    languages: [python]
    mode: taint
    pattern-sources: [*built, *request]
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: flask.render_template_string($TEXT, ...)
              - pattern: render_template_string($TEXT, ...)
              - pattern: jinja2.Template($TEXT, ...)
              - pattern: django.template.Template($TEXT, ...)
              - pattern: $ENVIRONMENT.from_string($TEXT, ...)
          - focus-metavariable: $TEXT

  - id: python-html-injection
    message: A request's value goes into HTML unescaped (CWE-79). Escape it, or use a template.
    severity: WARNING
    languages: [python]
    mode: taint
    pattern-sources: [*request]
    pattern-sanitizers:
      - *number
      - pattern: escape(...)
      - pattern: $MODULE.escape(...)
      - pattern: render_template(...)
      - pattern: render_to_string(...)
    pattern-sinks:
      - pattern: Markup(...)
      - pattern: mark_safe(...)
      - pattern: HTMLResponse(...)
      - patterns:
          - pattern-either:
              - pattern: f"...{$X}..."
              - pattern: '"..." + $X'
              - pattern: '"..." % $X'
              - pattern: '"...".format(...)'
          - pattern: $TEXT
          - metavariable-regex:
              metavariable: $TEXT
              regex: (?s).*</?(h[1-6]|p|b|a|div|span|li|td|html|body|script|img|input)\b

  - id: python-request-forgery
    message: A request chooses the address that the server fetches (CWE-918). Check the host against a list.
    severity: WARNING
    languages: [python]
    mode: taint
    pattern-sources: [*request]
    pattern-sanitizers:
      - *number
      - pattern: '"=~/https?:..[^\x2f]+\x2f/" + $REST'
      - patterns: [{pattern: 'f"..."'}, {pattern-regex: 'f.https?://[\w.:-]+/.*'}]
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: requests.$VERB($URL, ...)
              - pattern: httpx.$VERB($URL, ...)
              - pattern: urllib.request.urlopen($URL, ...)
          - focus-metavariable: $URL

  - id: python-unsafe-deserialisation
    message: Loading this format can run code (CWE-502). Use JSON or yaml.safe_load for data from outside.
    severity: ERROR
    languages: [python]
    pattern-either:
      - pattern: pickle.load(...)
      - pattern: pickle.loads(...)
      - pattern: dill.load(...)
      - pattern: dill.loads(...)
      - pattern: marshal.loads(...)
      - pattern: jsonpickle.decode(...)
      - pattern: yaml.unsafe_load(...)
      - patterns:
          - pattern-either: [{pattern: yaml.load(...)}, {pattern: yaml.load_all(...)}]
          - pattern-not-regex: (Safe|Base)Loader

  - id: python-tls-unchecked
    message: TLS certificates are not checked (CWE-295). Leave the check on, with your own CA if need be.
    severity: WARNING
    languages: [python]
    pattern-either:
      - patterns:
          - pattern: $F(..., verify=False, ...)
          - pattern-not: jwt.decode(...)
      - pattern: $SESSION.verify = False
      - pattern: $CONTEXT.check_hostname = False
      - pattern: $CONTEXT.verify_mode = ssl.CERT_NONE
      - pattern: ssl._create_unverified_context

  - id: python-jwt-unchecked
    message: A token is read without checking its signature (CWE-347).
    severity: ERROR
    languages: [python]
    pattern-either:
      - pattern: jwt.decode(..., verify=False, ...)
      - pattern: 'jwt.decode(..., options={..., "verify_signature": False, ...}, ...)'

  - id: python-debug-server
    message: The debugger lets any visitor run code (CWE-489). Turn it off outside development.
    severity: WARNING
    languages: [python]
    patterns:
      - pattern: $APP.run(..., debug=True, ...)
      - pattern-not: asyncio.run(...)

  - id: python-weak-hash
    message: MD5 and SHA-1 are unfit for passwords and signatures (CWE-328).
    severity: INFO
    languages: [python]
    patterns:
      - pattern-either: [{pattern: hashlib.md5(...)}, {pattern: hashlib.sha1(...)}]
      - pattern-not: $F(..., usedforsecurity=False, ...)
