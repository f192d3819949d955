<configuration>
  <property><name>hadoop.security.token.service.use_ip</name><value>false</value></property>
</configuration>
