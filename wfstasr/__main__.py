from wfstasr.cli.main import main

raise SystemExit(main())
