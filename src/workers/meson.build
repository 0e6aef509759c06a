units += {'workers': files(
  'block_wire.cc',
  'chain_input.cc',
  'job.cc',
  'job_runner.cc',
  'job_stage.cc',
  'message.cc',
  'plan.cc',
  'process_pool.cc',
  'process_worker.cc',
  'shared_memory.cc',
  'worker_stage.cc',
)}
