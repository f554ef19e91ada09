control_element_sources = []
