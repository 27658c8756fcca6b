language: en
intents:
  TurnOn:
    data:
      - sentences:
          - "<turn> on [the] light[s] in [the] {area}"
          - "<turn> [the] {area} light[s] on"
        slots:
          domain: light
  SetBrightness:
    data:
      - sentences:
          - "set [the] brightness (to {brightness}[%| percent];in [the] {area})"
lists:
  brightness:
    range: {from: 0, to: 100}
expansion_rules:
  turn: (turn|switch)
skip_words:
  - please
