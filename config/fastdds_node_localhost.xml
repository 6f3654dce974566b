<?xml version="1.0" encoding="UTF-8"?>
<!-- fastdds_shm_localhost.xml with the smaller segment of fastdds_node.xml. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shm</transport_id>
      <type>SHM</type>
      <segment_size>27262976</segment_size>
      <maxMessageSize>16777216</maxMessageSize>
      <!-- In fragments. The default, 512, overflows with four 1080p frames. -->
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shm</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
