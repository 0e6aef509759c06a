if not has_remote
  units += {'remote': files('absent.cc')}
  subdir_done()
endif

separate_sources += files('libcurl_linked.cc')
units += {'remote': files(
  'client.cc',
  'file_request.cc',
  'http_store.cc',
  'loop.cc',
  'response.cc',
  'routes.cc',
  'settings.cc',
  'shared_work.cc',
  'spool.cc',
  'transfer.cc',
  'hub/hub.cc',
  'hub/hub_api.cc',
  'hub/hub_settings.cc',
  's3/aws_ini.cc',
  's3/aws_settings.cc',
  's3/renewed_keys.cc',
  's3/s3.cc',
  's3/s3_xml.cc',
  's3/sigv4.cc',
)}
