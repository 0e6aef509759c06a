units += {'engine': files(
  'context.cc',
  'executor.cc',
  'lookahead.cc',
  'op.cc',
  'open_args.cc',
  'resume/old_rules.cc',
  'resume/streams.cc',
  'roles.cc',
  'task_stage.cc',
  'transform.cc',
  'undelivered_records.cc',
)}
