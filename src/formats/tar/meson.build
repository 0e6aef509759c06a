units += {'formats_tar': files('parse_text.cc', 'read_tar.cc', 'tar_member.cc', 'tar_samples.cc')}
