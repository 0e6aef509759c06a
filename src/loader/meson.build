units += {'loader': files(
  'agreement.cc',
  'assign_streams.cc',
  'delivery.cc',
  'division.cc',
  'loader.cc',
  'pass.cc',
  'state.cc',
  'state_upgrade.cc',
  'step_synchronizer.cc',
  'streams.cc',
)}
