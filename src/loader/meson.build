units += {'loader': files(
  'agreement.cc',
  'assign_streams.cc',
  'delivery.cc',
  'loader.cc',
  'loader_state.cc',
  'loader_stats.cc',
  'pass.cc',
  'sharding_report.cc',
  'state.cc',
  'state_upgrade.cc',
  'step_synchronizer.cc',
)}
