if not has_remote
  library_sources += files('absent.cc')
  subdir_done()
endif

separate_sources += files('libcurl_linked.cc')
library_sources += files(
  'answer.cc',
  'aws_settings.cc',
  'client.cc',
  'http_store.cc',
  'loop.cc',
  's3.cc',
  'spool.cc',
  'text.cc',
  'transfer.cc',
)
