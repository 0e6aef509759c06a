units += {'formats_json': files('json_formats.cc', 'json_framing.cc', 'read_jsonl.cc')}
