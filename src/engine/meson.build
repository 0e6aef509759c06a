units += {'engine': files(
  'context.cc',
  'executor.cc',
  'lookahead.cc',
  'op.cc',
  'open_args.cc',
  'resumed.cc',
  'roles.cc',
  'task_stage.cc',
  'transform.cc',
  'undelivered_records.cc',
)}
