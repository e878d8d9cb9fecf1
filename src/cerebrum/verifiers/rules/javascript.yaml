rules:
  - id: js-sql-injection
    message: SQL is built from a variable (CWE-89). Pass values as query parameters.
    severity: ERROR
    languages: [javascript, typescript]
    mode: taint
    pattern-sources:
      - patterns:
          - pattern-either:
              - pattern: "`...${$X}...`"
              - pattern: '"..." + $X'
              - pattern: $X + "..."
          - pattern-not: '"..."'
          - pattern-not-inside: $TAG`...`
          - pattern: $TEXT
          - metavariable-regex:
              metavariable: $TEXT
              regex: (?is).*\b(select\s.*\bfrom|insert\s+into|update\s.*\bset|delete\s+from|drop\s+table|where|order\s+by|and|limit)\b
    pattern-sinks:
      - patterns:
          - pattern: $DB.$RUN($SQL, ...)
          - metavariable-regex:
              metavariable: $RUN
              regex: (query|execute|exec|run|all|get|each|prepare|raw|whereRaw|unsafe|\$(query|execute)RawUnsafe)$
          - focus-metavariable: $SQL

  - id: js-shell-injection
    message: A shell runs a command that is not constant (CWE-78). Use execFile with a list of arguments.
    severity: ERROR
    languages: [javascript, typescript]
    patterns:
      - pattern-either:
          - pattern: exec($COMMAND, ...)
          - pattern: execSync($COMMAND, ...)
          - pattern: execAsync($COMMAND, ...)
          - pattern: $MODULE.execSync($COMMAND, ...)
          - pattern: child_process.exec($COMMAND, ...)
          - patterns:
              - pattern-either:
                  - pattern: require("=~/(node:)?child_process/").exec($COMMAND, ...)
                  - patterns:
                      - pattern: $MODULE.exec($COMMAND, ...)
                      - metavariable-regex:
                          metavariable: $MODULE
                          regex: (?i)(cp|child_?process|shell(js)?)$
          - patterns:
              - pattern-either:
                  - pattern-inside: |
                      import * as $MODULE from "node:child_process"
                      ...
                  - pattern-inside: |
                      import $MODULE from "node:child_process"
                      ...
                  - pattern-inside: |
                      $MODULE = require("node:child_process")
                      ...
              - pattern: $MODULE.exec($COMMAND, ...)
          - pattern: "$SPAWN($COMMAND, ..., {..., shell: true, ...}, ...)"
      - pattern-not: $F("...", ...)

  - id: js-code-injection
    message: Text that is not constant is run as code (CWE-95). Parse it, with JSON.parse.
    severity: ERROR
    languages: [javascript, typescript]
    patterns:
      - pattern-either:
          - pattern: eval($CODE)
          - pattern: new Function(..., $CODE)
          - pattern: vm.runInNewContext($CODE, ...)
          - pattern: vm.runInThisContext($CODE, ...)
          - pattern: vm.runInContext($CODE, ...)
      - pattern-not: $F("...", ...)
      - pattern-not: new Function(..., "...")

  - id: js-path-traversal
    message: A request chooses a file's path (CWE-22). Confine it to one folder.
    severity: ERROR
    languages: [javascript, typescript]
    mode: taint
    pattern-sources:
      - &request
        patterns:
          - pattern: $REQUEST.$PART
          - metavariable-regex: {metavariable: $REQUEST, regex: (req|request|ctx)$}
          - metavariable-regex: {metavariable: $PART, regex: (query|params|body|headers|cookies|url)$}
    pattern-sanitizers:
      - &number
        pattern-either: [{pattern: Number(...)}, {pattern: parseInt(...)}]
      - pattern: path.basename(...)
      - pattern: basename(...)
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: $OWNER.$USE($PATH, ...)
              - pattern: $USE($PATH, ...)
          - metavariable-regex:
              metavariable: $USE
              regex: ((read|write|append)File(Sync)?|create(Read|Write)Stream|(unlink|rm|readdir)(Sync)?|sendFile|download)$
          - pattern-not: "$OWNER.sendFile($PATH, {..., root: $ROOT, ...}, ...)"
          - focus-metavariable: $PATH

  - id: js-template-injection
    message: A request's value becomes a template (CWE-1336). Keep it constant, and pass values to it.
    severity: ERROR
    languages: [javascript, typescript]
    mode: taint
    pattern-sources: [*request]
    pattern-sinks:
      - patterns:
          - pattern: $ENGINE.$RENDER($TEXT, ...)
          - metavariable-regex: {metavariable: $ENGINE, regex: '(?i)(ejs|pug|handlebars|nunjucks|_)$'}
          - metavariable-regex: {metavariable: $RENDER, regex: (render|renderString|compile|template)$}
          - focus-metavariable: $TEXT

  - id: js-html-injection
    message: A request's value is sent as HTML unescaped (CWE-79). Escape it, or use a template.
    severity: WARNING
    languages: [javascript, typescript]
    mode: taint
    pattern-sources: [*request]
    pattern-sanitizers:
      - *number
      - patterns:
          - pattern: $CLEAN(...)
          - metavariable-regex: {metavariable: $CLEAN, regex: '(?i).*(escape|sanitize|encode|stringify)'}
      - pattern: "({$KEY: $VALUE, ...})"
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: res.$SEND($HTML)
              - pattern: res.status(...).$SEND($HTML)
          - metavariable-regex: {metavariable: $SEND, regex: (send|write|end)$}
          - focus-metavariable: $HTML

  - id: js-dom-injection
    message: A value that is not constant is inserted as HTML (CWE-79). Use textContent, or sanitise it.
    severity: WARNING
    languages: [javascript, typescript]
    patterns:
      - pattern-either:
          - pattern: $NODE.innerHTML = $HTML
          - pattern: $NODE.innerHTML += $HTML
          - pattern: $NODE.outerHTML = $HTML
          - pattern: $NODE.insertAdjacentHTML($WHERE, $HTML)
          - pattern: document.write($HTML)
          - pattern: "<$TAG dangerouslySetInnerHTML={{__html: $HTML}} />"
      - metavariable-pattern:
          metavariable: $HTML
          patterns:
            - pattern: $ANY
            - pattern-not-regex: (?s)^("[^"]*"|'[^']*'|`[^`$]*`|[\w.]*(sanitize|escape)\w*\(.*\))$

  - id: js-request-forgery
    message: A request chooses the address that the server fetches (CWE-918). Check the host against a list.
    severity: WARNING
    languages: [javascript, typescript]
    mode: taint
    pattern-sources: [*request]
    pattern-sanitizers:
      - *number
      - pattern: encodeURIComponent(...)
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: fetch($URL, ...)
              - pattern: axios.$VERB($URL, ...)
              - pattern: http.get($URL, ...)
              - pattern: https.get($URL, ...)
          - focus-metavariable: $URL

  - id: js-unsafe-deserialisation
    message: Loading this format can run code (CWE-502). Use JSON.parse.
    severity: ERROR
    languages: [javascript, typescript]
    pattern-either:
      - pattern: $MODULE.unserialize(...)
      - pattern: unserialize(...)

  - id: js-tls-unchecked
    message: TLS certificates are not checked (CWE-295). Leave the check on, with your own CA if need be.
    severity: WARNING
    languages: [javascript, typescript]
    pattern-either:
      - pattern: "({..., rejectUnauthorized: false, ...})"
      - pattern: process.env.NODE_TLS_REJECT_UNAUTHORIZED = "0"
      - pattern: process.env.NODE_TLS_REJECT_UNAUTHORIZED = 0
      - pattern: process.env["NODE_TLS_REJECT_UNAUTHORIZED"] = "0"

  - id: js-weak-hash
    message: MD5 and SHA-1 are unfit for passwords and signatures (CWE-328).
    severity: INFO
    languages: [javascript, typescript]
    pattern-either:
      - pattern: $CRYPTO.createHash("=~/^(md5|sha1)$/i")
      - pattern: createHash("=~/^(md5|sha1)$/i")
